package streamfusion;

import java.util.Map;
import org.apache.kafka.common.cache.Cache;
import org.apache.kafka.common.cache.LRUCache;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * Takes the defaults of nullable fields out of a value's schema. Apicurio's Avro converter would
 * send a column's default in place of NULL, and has no setting against that.
 */
public class KeepNulls implements Transformation<SourceRecord> {
    private final Cache<Schema, Schema> schemas = new LRUCache<>(1000);

    @Override
    public SourceRecord apply(SourceRecord record) {
        if (!(record.value() instanceof Struct value)) {
            return record;
        }
        Schema schema = schemas.get(value.schema());
        if (schema == null) {
            schema = withoutDefaults(value.schema());
            schemas.put(value.schema(), schema);
        }
        return record.newRecord(record.topic(), record.kafkaPartition(), record.keySchema(),
                record.key(), schema, copy(value, schema), record.timestamp());
    }

    private static Schema withoutDefaults(Schema schema) {
        SchemaBuilder built = switch (schema.type()) {
            case ARRAY -> SchemaBuilder.array(schema.valueSchema());
            case MAP -> SchemaBuilder.map(schema.keySchema(), schema.valueSchema());
            default -> SchemaBuilder.type(schema.type());
        };
        built.name(schema.name()).version(schema.version()).doc(schema.doc());
        if (schema.parameters() != null) {
            built.parameters(schema.parameters());
        }
        if (schema.type() == Schema.Type.STRUCT) {
            for (Field field : schema.fields()) {
                built.field(field.name(), withoutDefaults(field.schema()));
            }
        }
        if (schema.isOptional()) {
            built.optional();
        } else if (schema.defaultValue() != null && schema.type() != Schema.Type.STRUCT) {
            built.defaultValue(schema.defaultValue()); // It lets a registry accept a new column.
        }
        return built.build();
    }

    private static Struct copy(Struct value, Schema schema) {
        Struct copied = new Struct(schema);
        for (Field field : schema.fields()) {
            Object part = field.schema().isOptional()
                    ? value.getWithoutDefault(field.name())
                    : value.get(field.name());
            copied.put(field, part instanceof Struct inner ? copy(inner, field.schema()) : part);
        }
        return copied;
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
