"""Do several runs describe one posterior?"""
