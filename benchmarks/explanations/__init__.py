"""Are the explanations true, and does the analysis notice when they are not?"""
