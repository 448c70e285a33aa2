"""Saves a model for a Predictor."""
