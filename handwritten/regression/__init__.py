"""Linear and generalized linear models: least squares, maximum likelihood and their samplers."""
