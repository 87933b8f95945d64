"""What every package uses: errors, seeds, settings and storage."""
