"""What runs inside the proxy's process, which has mitmproxy and not this library.

`boot.py` receives these files on stdin. They import only the standard library, mitmproxy, what
mitmproxy depends on, and the modules that `program.ADDON_MODULES` lists.
"""
