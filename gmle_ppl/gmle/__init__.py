"""The GMLE: a normal G fitted with the terms, and then G set free on a grid."""
