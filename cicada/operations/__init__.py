"""What people can ask of a fleet. Front ends reach it only through `fleet.Fleet`."""
