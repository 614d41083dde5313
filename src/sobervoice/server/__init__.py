"""The HTTP and WebSocket server, and its web page."""
