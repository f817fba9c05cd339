"""Labels as tables: `wb.add_labels` and `wb.save_labels`."""
