"""What runs inside the proxy process, which has mitmproxy and not this library.

These files import only the standard library, mitmproxy, what mitmproxy depends on, and each other.
`rules`, `addresses` and `masks` need no mitmproxy, and the host uses them too.
"""
