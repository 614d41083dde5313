"""Attribution of a detector's score to feature families and to intervals of a recording."""
