<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory large enough for raw images. It matters most on the publisher: start camera drivers with
     FASTRTPS_DEFAULT_PROFILES_FILE set to this file. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor><transport_id>shm</transport_id><type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize><segment_size>134217728</segment_size></transport_descriptor>
    <transport_descriptor><transport_id>udp</transport_id><type>UDPv4</type></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="big_shm" is_default_profile="true">
    <rtps><userTransports><transport_id>shm</transport_id><transport_id>udp</transport_id></userTransports><useBuiltinTransports>false</useBuiltinTransports></rtps>
  </participant>
</profiles>
