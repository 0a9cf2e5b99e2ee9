-- Why the node's state folder can't take a run's record, as its agent last found. Null if it can.
ALTER TABLE agents ADD folder_trouble text;
