"""AdaBoost on stumps."""
