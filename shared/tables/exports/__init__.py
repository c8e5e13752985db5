"""The exports of platforms and labelling tools. `export` says how one is declared, and `known` lists them."""
