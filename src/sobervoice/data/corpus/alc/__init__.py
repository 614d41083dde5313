"""The reader of the Alcohol Language Corpus (ALC), in either published layout or rearranged."""
