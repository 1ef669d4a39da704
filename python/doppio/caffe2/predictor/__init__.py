"""Exporting a trained model for inference."""
