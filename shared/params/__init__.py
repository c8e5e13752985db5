"""The settings of each stage of a recipe, and the parameters of the steps made from them."""
