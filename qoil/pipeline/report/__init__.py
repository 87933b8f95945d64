"""What an evaluation shows: a verdict, a table, and report.html."""
