"""What the plots and the report share."""
