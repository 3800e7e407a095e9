"""Running, tracing and converting Paddle's layers and programs."""
