"""The synthesizer on Ray: quantizing, training, batch generation and serving."""
