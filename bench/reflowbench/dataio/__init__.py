"""Users' data: files, arrays and DataFrames in, checked training arrays out, samples back."""
