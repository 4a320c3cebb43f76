"""A pretrained encoder, fine-tuned in full and by LoRA."""
