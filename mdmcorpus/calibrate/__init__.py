"""From a rig folder to the cap's model and the cabin's map."""
