"""Methods x settings x seeds, on one set of demos and one base."""
