"""An autoregressive model: each field is drawn given the fields before it, and any evidence on all of them."""
