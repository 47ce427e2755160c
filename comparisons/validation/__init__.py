"""Does a user's transition, loop or density match a PyMC model?"""
