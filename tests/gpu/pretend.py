"""Runs a script under `cuwhy run --device gpu`, with the emulator of an outer `cuwhy run` in the driver's place."""

import ctypes
import os
import runpy
import sys
import warnings

own = os.environ["CUWHY_SETTINGS"]
os.environ["CUWHY_SETTINGS"] = os.environ["DRIVER_SETTINGS"]
ctypes.CDLL("libcuda.so.1")
os.environ["CUWHY_SETTINGS"] = own
warnings.simplefilter("ignore")
sys.argv = sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
