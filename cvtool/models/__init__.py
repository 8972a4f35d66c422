"""The networks. Each is one module from uint8 pixels to final tensors."""
