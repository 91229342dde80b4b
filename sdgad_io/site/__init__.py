"""What a site keeps in Kafka about itself, and the requests that its workers take."""
