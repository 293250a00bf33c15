"""Deep functional dictionaries (Sung, Su, Yu and Guibas, 2018)."""
