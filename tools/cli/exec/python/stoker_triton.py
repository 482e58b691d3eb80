"""The module that `stoker exec` names in TRITON_CACHE_MANAGER.

Triton fails every compile if it cannot import that class. So this module gives Triton its own class
back if the engine's interpreter cannot load the package.
"""

import importlib

import stoker_import

if hook := stoker_import.load("stoker.triton", "Triton"):
    CacheManager = hook.CacheManager
else:
    CacheManager = importlib.import_module("triton.runtime.cache").FileCacheManager
