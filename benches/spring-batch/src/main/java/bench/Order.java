package bench;

import java.math.BigDecimal;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.LocalDate;
import java.util.Locale;
import org.springframework.batch.infrastructure.item.file.transform.FieldSet;

/** One order. It is mapped by position and by plain code, because the reflective mappers are slower. */
record Order(
    String id, String customer, String date, String country, String status,
    int qty, BigDecimal price, String note, BigDecimal total) {

  static final String HEADER = "id,customer,date,country,status,qty,price,note,total";

  static Order read(FieldSet fields) {
    // readInt would go through a NumberFormat.
    return new Order(
        fields.readRawString(0), fields.readRawString(1), fields.readRawString(2), fields.readRawString(3),
        fields.readRawString(4), Integer.parseInt(fields.readRawString(5)), new BigDecimal(fields.readRawString(6)),
        fields.readRawString(7), null);
  }

  /** The finished order, or null, which tells Spring Batch to filter it. */
  Order finish() {
    if (status.equals("cancelled")) {
      return null;
    }
    return new Order(
        id, customer, date, country.toUpperCase(Locale.ROOT), status,
        qty, price, note, price.multiply(BigDecimal.valueOf(qty)));
  }

  String toLine() {
    return id + ',' + quoted(customer) + ',' + date + ',' + quoted(country) + ',' + quoted(status) + ','
        + qty + ',' + price.toPlainString() + ',' + quoted(note) + ',' + total.toPlainString();
  }

  void bindForServer(PreparedStatement insert) throws SQLException {
    bindShared(insert);
    insert.setObject(3, LocalDate.parse(date));
    insert.setBigDecimal(7, price);
    insert.setBigDecimal(9, total);
  }

  /** SQLite stores these amounts as floats anyway; setBigDecimal would send it text to parse. */
  void bindForSqlite(PreparedStatement insert) throws SQLException {
    bindShared(insert);
    insert.setString(3, date);
    insert.setDouble(7, price.doubleValue());
    insert.setDouble(9, total.doubleValue());
  }

  private void bindShared(PreparedStatement insert) throws SQLException {
    insert.setLong(1, Long.parseLong(id));
    insert.setString(2, customer);
    insert.setString(4, country);
    insert.setString(5, status);
    insert.setInt(6, qty);
    insert.setString(8, note);
  }

  private static String quoted(String text) {
    return text.indexOf(',') < 0 && text.indexOf('"') < 0 ? text : '"' + text.replace("\"", "\"\"") + '"';
  }
}
