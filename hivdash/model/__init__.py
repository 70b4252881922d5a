"""2-LTR dynamics, the prior and the assays."""
