"""From levels and from pairs of columns to features that trees can split on."""
