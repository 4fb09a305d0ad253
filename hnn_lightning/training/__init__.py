"""The LightningModule, and the Trainers and callbacks that jobs use."""
