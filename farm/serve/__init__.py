"""`farm serve`: read-only web pages of the team's runs."""
