"""The reader of laboratory files, which converts CSV and Excel files to participants' readings."""
