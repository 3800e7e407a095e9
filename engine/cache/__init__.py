"""An action cache (key to result) over a content store (SHA-256 to bytes), local and remote."""
