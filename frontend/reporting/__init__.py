"""What the hit-rate pages make of usage: time ranges, plots, comparisons and spreadsheets."""
