"""What holds between columns and cells alone cannot say: rules, and exact ties."""
