"""The part of cuwhy that runs inside a checked Python process. `imports` lists what it does to each package."""
