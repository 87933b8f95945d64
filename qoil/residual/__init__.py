"""What gets deployed: the limiter, the small network and its checkpoint."""
