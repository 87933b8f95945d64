"""The base policy: demos in, fine-tuning, strict loading, plans and image features out."""
