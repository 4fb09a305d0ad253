"""Train and test: `python run.py -m dataset=willow core_steps=5,10`. See docs/settings.md."""

from hnn_lightning.cli.run import main

if __name__ == "__main__":
    main()
