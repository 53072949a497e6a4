"""Shared by tasks that predict from a whole image: crops, features, a frozen or fine-tuned backbone."""
