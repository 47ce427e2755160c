"""Whether runs describe one posterior.

`judging.judge` is one pass: match -> align -> gate -> test -> verdict, a folder or file for each.
`references` fits a model to judge draws by, and `extending` decides how long our own runs go on.
"""
