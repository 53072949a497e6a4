"""The settings' schema and their composition. Nothing else imports Hydra."""
