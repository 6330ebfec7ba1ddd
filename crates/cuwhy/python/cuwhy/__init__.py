"""cuwhy's Python side. `notebook` has the `%%cuwhy` cell; the rest runs inside a checked process, as `imports` lists."""


def load_ipython_extension(shell: object) -> None:
    """`%load_ext cuwhy`."""
    from .notebook import register

    register(shell)
