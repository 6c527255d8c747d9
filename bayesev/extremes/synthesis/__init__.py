"""Attribution from several observed series and climate models together."""
