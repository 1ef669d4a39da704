"""The layers that `brew` offers, without its scopes."""
