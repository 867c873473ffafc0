"""What LABAN and DIR share. This code travels inside every saved model, so it needs only torch and transformers."""
