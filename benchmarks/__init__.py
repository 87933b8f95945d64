"""Speed measurements. Each ends with a line of JSON."""
